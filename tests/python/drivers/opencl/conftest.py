import os

# These need what scripts/on-opencl sets up.
collect_ignore_glob = [] if "DEVHAL_TEST_STRICT_OPENCL" in os.environ else ["test_*.py"]
