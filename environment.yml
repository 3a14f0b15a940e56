name: fusion-explorer
channels:
  - conda-forge
dependencies:
  - python=3.12
  - numpy>=2.0
  - pyopencl>=2024.3
  - panel>=1.9
  - holoviews>=1.21
  - python-igraph>=0.11
  - shapely>=2.0
  - pygments
  - matplotlib-base>=3.8
  - platformdirs
  - filelock
  - pyyaml
  # Drivers: PoCL runs kernels on any CPU; ocl-icd-system exposes the drivers of the host (GPUs).
  - pocl-cpu
  - ocl-icd-system
  # Notebooks
  - jupyterlab
  - notebook>=7
  - jupyter_bokeh
  # Tuning and sweeps on several machines
  - distributed
  # Tests and checks
  - pytest
  - pytest-xdist
  - pytest-timeout
  - psutil
  - nbclient
  - numexpr
  - scipy
  - ruff
  - mypy
  - types-pyyaml
  - python-build
  - setuptools>=77
  - pip
  - pip:
      - islpy>=2025.1
      - libclang>=18
      - modepy
      - onnx>=1.17
      - onnxruntime
      - huggingface_hub
      - tokenizers
      - playwright
      - import-linter>=2.18
