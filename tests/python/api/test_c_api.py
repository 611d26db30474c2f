"""What holds for every function of the C ABI. tests/api/c tests what each one does."""

import re

from support import ROOT, run_python

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/devhal/c_api.h").read_text(), flags=re.S)
FUNCTIONS = {
    name: [" ".join(parameter.split()) for parameter in parameters.split(",")]
    for name, parameters in re.findall(r"devhal_status (devhal_\w+)\((.*?)\);", HEADER, re.S)
}


def test_a_null_in_place_of_any_handle_or_output_gives_a_status_that_names_it():
    printed = run_python(f"""
        import ctypes as c, re

        lib = c.CDLL(re.search("/.*/libdevhal[.]so", open("/proc/self/maps").read()).group())
        lib.devhal_last_error.restype = c.c_char_p
        stream, event, buffer, tensor, kernel, graph, pool = (c.c_void_p() for _ in range(7))
        lib.devhal_stream_default(1, 0, c.byref(stream))
        lib.devhal_event_create(0, c.byref(event))
        lib.devhal_buffer_create(stream, 1, 0, c.c_size_t(8), c.byref(buffer))
        lib.devhal_buffer_view(buffer, c.byref(tensor))
        lib.devhal_kernel_create(b"f(int n)", b"", None, None, None, None, c.byref(kernel))
        lib.devhal_graph_create(c.byref(graph))
        lib.devhal_mem_pool_create(None, c.c_size_t(0), None, None, c.byref(pool))
        handles = dict(devhal_stream=stream, devhal_event=event, devhal_buffer=buffer,
                       devhal_tensor=tensor, devhal_kernel=kernel, devhal_graph=graph,
                       devhal_mem_pool=pool)
        scratch = c.create_string_buffer(256)
        optional = "const char* name", "void* context", "const void* data", "void* destination"
        optional += "void* pointer", "const char* body", "const char* header", "const char* cpu"
        optional += "const char* cuda", "const char* opencl"
        arrays = "const int64_t* ", "devhal_tensor* const* ", "size_t* values"
        arrays += ("const devhal_argument* ",)

        def valid(parameter):
            kind = parameter.removeprefix("const ").rpartition(" ")[0]
            if "*" in kind or "function" in kind:
                return handles.get(kind[:-1], scratch)
            return c.c_double() if kind == "double" else c.c_int64(kind == "devhal_device_type")

        count = 0
        for name, parameters in {FUNCTIONS}.items():
            if name == "devhal_use_mem_pool":  # Its null means no pool.
                continue
            for null in parameters:
                if re.search("[*]| function", null) and not null.startswith(optional + arrays):
                    arguments = [None if p == null else valid(p) for p in parameters]
                    status = getattr(lib, name)(*arguments)
                    expected = f"{{name}}: {{null.split()[-1]}} is null"
                    assert (status, lib.devhal_last_error().decode()) == (1, expected), expected
                    count += 1
        print(count)
    """)
    assert int(printed) > 100
