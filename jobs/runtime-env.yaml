# For a cluster that lacks lyapswitch, or has another version of it. From the repository's root:
#     ray job submit --runtime-env jobs/runtime-env.yaml --working-dir . -- python jobs/certify.py ...
py_modules: [platform/lyapswitch]
config: {setup_timeout_seconds: 840} # Ray's default is 600, and it gives up on a job that has not begun after 900
pip: # the dependencies in pyproject.toml, less Ray, which the cluster has
  - --extra-index-url https://download.pytorch.org/whl/cpu # torch without 5 GB of CUDA; remove this line for GPUs
  - clarabel>=0.10
  - contourpy>=1.2
  - cvxpy>=1.6
  - highspy>=1.9
  - jinja2>=3.1
  - matplotlib>=3.9
  - numba>=0.61
  - numpy>=2
  - onnx>=1.17
  - pandas>=2.2
  - psutil>=6
  - pyarrow>=23
  - python-flint>=0.8
  - pyyaml>=6
  - rich>=13
  - scipy>=1.13
  - sympy>=1.13
  - threadpoolctl>=3
  - torch>=2.6
  - torchvision>=0.21
