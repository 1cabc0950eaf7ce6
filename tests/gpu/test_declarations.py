"""Weft's declarations of the driver API, and the tests' own, against the cuda.h of a toolkit."""
import os
import re
import unittest
from pathlib import Path

from installation import SOURCE, Case

HEADER = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include/cuda.h")
INCLUDES = "#include <cuda.h>\n#include <stddef.h>\n"
OURS = "".join((SOURCE / path).read_text() for path in ("src/memory/cuda/api.h", "tests/gpu/helpers/program_api.h"))

SIDE_2D = {"x": "XInBytes", "y": "Y", "memory_type": "MemoryType", "host": "Host", "device": "Device",
           "array": "Array", "pitch": "Pitch"}
SIDE_3D = {**SIDE_2D, "z": "Z", "level_of_detail": "LOD", "rows_per_plane": "Height"}


def copy_members(side):
    return {"width": "WidthInBytes", "rows": "Height",
            **{f"{ours}.{member}": theirs + name for ours, theirs in (("from", "src"), ("to", "dst"))
               for member, name in side.items()}}


STRUCTS = {
    "cuda_copy_2d": ("CUDA_MEMCPY2D", copy_members(SIDE_2D)),
    "cuda_copy_3d": ("CUDA_MEMCPY3D", {**copy_members(SIDE_3D), "planes": "Depth"}),
    "cuda_properties": ("CUmemAllocationProp", {"type": "type", "location_type": "location.type",
                                                "device": "location.id"}),
    "cuda_access": ("CUmemAccessDesc", {"location_type": "location.type", "device": "location.id", "flags": "flags"}),
}
# Types that are passed alike.
SYNONYMS = {"cuda_context": "CUcontext", "cuda_stream": "CUstream", "cuda_address": "CUdeviceptr",
            "unsigned int": "unsigned", "CUmemGenericAllocationHandle": "unsigned long long",
            "CUdevice_attribute|CUdevice|CUresult|CUpointer_attribute|CUstreamCaptureMode": "int",
            **{f"struct {ours}": theirs for ours, (theirs, _) in STRUCTS.items()}}


def plain(parameters):
    for pattern, name in SYNONYMS.items():
        parameters = re.sub(rf"\b({pattern})\b", name, parameters)
    return re.sub(r"\s", "", parameters)


@unittest.skipUnless(HEADER.exists(), "there is no CUDA toolkit; set CUDA_HOME")
class Declarations(Case):
    def compile(self, text, *flags):
        return self.output_of("cc", f"-I{HEADER.parent}", *flags, "-xc", "-", input=INCLUDES + text)

    def test_constants_and_layouts(self):
        claims = [f"{name} == {value}" for name, value in re.findall(r"\b(CU\w+) = (\d+)", OURS)]
        self.assertGreater(len(claims), 30)
        for ours, (theirs, members) in STRUCTS.items():
            claims.append(f"sizeof(struct {ours}) == sizeof({theirs})")
            claims += [f"offsetof(struct {ours}, {a}) == offsetof({theirs}, {b})" for a, b in members.items()]
        types = re.findall(r"^(?:typedef .*?|struct cuda_\w+ \{.*?^\});", OURS, re.M | re.S)
        assertions = [f'_Static_assert({claim}, "{claim}");' for claim in claims]
        self.compile("\n".join([*types, *assertions]), "-fsyntax-only")

    def test_symbols_and_parameters(self):
        """The driver's own view of the header also declares the earlier versions of a function."""
        declared = self.compile("", "-E", "-P", "-D__CUDA_API_VERSION_INTERNAL", "-w")
        functions = re.findall(r'F\((\w+), "(\w*)",[\s\\]*\(([^)]*)\)\)', OURS)
        self.assertGreater(len(functions), 40)
        for name, suffix, parameters in functions:
            with self.subTest(name):
                theirs = re.findall(rf"CUresult +{name}{suffix}\(([^)]*)\)", declared)
                self.assertIn(plain(parameters), [plain(re.sub(r"\w+(?=,|$)", "", each)) for each in theirs])


if __name__ == "__main__":
    unittest.main()
