# For a cluster that lacks lyapswitch, or has another version of it. From the repository's root:
#     ray job submit --runtime-env jobs/runtime-env.yaml --working-dir . -- python jobs/certify.py ...
py_modules: [platform/lyapswitch]
config: {setup_timeout_seconds: 840} # Ray's default is 600, and it gives up on a job that has not begun after 900
pip: # the dependencies in pyproject.toml, less Ray, which the cluster has
  - --extra-index-url https://download.pytorch.org/whl/cpu # torch without 5 GB of CUDA; remove this line for GPUs
  - clarabel>=0.11
  - contourpy>=1.4
  - cvxpy>=1.10
  - highspy>=1.16
  - jinja2>=3.1
  - matplotlib>=3.11
  - numba>=0.68,<0.69
  - numpy>=2.5
  - onnx>=1.24
  - pandas>=3.1
  - psutil>=7.2
  - pyarrow>=27.0
  - python-flint>=0.9
  - pyyaml>=6.0
  - rich>=15.0
  - scipy>=1.18
  - sympy>=1.14
  - threadpoolctl>=3.8
  - torch>=2.16
  - torchvision>=0.29
