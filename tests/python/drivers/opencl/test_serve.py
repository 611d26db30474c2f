"""The inference server of examples/serve, with only its --device changed."""

from support import ROOT, run_python

# A small model keeps it quick. No size is a multiple of a vector's lanes.
SMALL_SERVER = """
import embed, model, sys
embed.Config = lambda: model.Config(30, 38, 2, 2, 50, 150)
sys.argv[1:] = ["--device", "opencl", "--batches", "3"]
embed.main()
"""


def test_the_server_matches_numpy_and_has_no_race():
    variables = {"DEVHAL_DEVICE": "cpu", "DEVHAL_HAZARDS": "check", "DEVHAL_CLBLAST": "none"}
    printed = run_python(SMALL_SERVER, PYTHONPATH=str(ROOT / "examples/serve"), **variables)
    assert " in 3 batches on opencl" in printed
    assert "\nmatches NumPy" in printed
