# A warehouse orders with a lead time of one day, against a demand of 80 to 120. It never runs out or overflows.
time: discrete
states: [stock, order]
parameters: {demand: [80, 120]}
domain: {box: {stock: [-100, 700], order: [0, 250]}}
initial: 280 <= stock <= 320 and 90 <= order <= 110
unsafe: stock <= 100 or stock >= 500
modes:
  day: {dynamics: {stock: stock + order - demand, order: "sat(100 + 0.5*(400 - stock - order), 10, 200)"}}
