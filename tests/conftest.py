import os

# Two real PoCL devices, so that placement and transfers are tested on any machine.
os.environ.setdefault("POCL_DEVICES", "cpu cpu")
