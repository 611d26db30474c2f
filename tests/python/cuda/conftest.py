from cuda_support import ON_GPU, ON_STANDIN, installed, torch_has_cuda

collect_ignore = []
if not ON_GPU:
    collect_ignore += ["test_gpu.py", "test_gpu_exchange.py", "test_visibility.py"]
    collect_ignore += ["test_foreign_streams.py"]
if not ON_STANDIN:
    collect_ignore += ["test_calls.py", "test_failures.py", "test_loading.py"]
    collect_ignore += ["test_blocking.py", "test_full_device.py", "test_overlap.py"]
if ON_STANDIN or not ON_GPU or not torch_has_cuda():
    collect_ignore += ["test_beside_torch.py"]
if ON_STANDIN or not ON_GPU or not installed("cupy"):
    collect_ignore += ["test_beside_cupy.py"]
