# SPDX-License-Identifier: GPL-3.0-or-later
"""Real uv, with an index of empty packages that are named and pinned like SGLang's."""

from __future__ import annotations

import os
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import uv as uv_package
from ansible_collections.gpufleet.inference.plugins.module_utils import _paths
from ansible_collections.gpufleet.inference.plugins.module_utils._errors import Failure, Refused
from ansible_collections.gpufleet.inference.plugins.module_utils._report import Report
from ansible_collections.gpufleet.inference.plugins.module_utils._runtime import build, recipe, toolkit, uv
from ansible_collections.gpufleet.inference.plugins.module_utils._runtime.recipe import Recipe

TOOLKIT_FILES = ("bin/nvcc", "include/cuda_runtime.h", "include/curand.h", "lib/libcudart.so.13", "lib/libnvrtc.so.13")


class Index:
    def __init__(self, folder):
        self.folder = folder

    def add(self, name, version, *needs, tag="py3-none-any", files=None):
        stem = f"{name.replace('-', '_')}-{version}"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        contents = {
            f"{stem}.dist-info/METADATA": metadata + "".join(f"Requires-Dist: {each}\n" for each in needs),
            f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            f"{stem}.dist-info/RECORD": "",
        }
        with zipfile.ZipFile(self._list(name, f"{stem}-{tag}.whl"), "w") as wheel:
            for path, text in {**contents, **(files or {})}.items():
                wheel.writestr(path, text)

    def add_source(self, name, version):
        self._list(name, f"{name.replace('-', '_')}-{version}.tar.gz").write_text("Building this would fail.")

    def _list(self, name, file):
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        with (self.folder / name / "index.html").open("a") as page:
            page.write(f'<a href="{file}">{file}</a>\n')
        return self.folder / name / file

    def build(self, version="1.0.1", **options):
        wanted = Recipe(version, index_url=self.folder.as_uri(), system_packages=[], **options)
        build.ensure(wanted, Report())
        return wanted


@pytest.fixture
def index(tmp_path, monkeypatch):
    programs = tmp_path / "bin"
    programs.mkdir()
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    monkeypatch.setenv("PATH", f"{os.path.dirname(uv_package.find_uv_bin())}:/usr/bin:/bin")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setattr(_paths, "SYSTEM_PATH", str(programs))
    monkeypatch.setattr(_paths, "SOFTWARE", tmp_path)
    monkeypatch.setattr(uv, "DOWNLOADS", tmp_path / "downloads")
    for module in (recipe, toolkit):
        monkeypatch.setattr(module, "RUNTIMES", tmp_path / "runtimes")
    monkeypatch.setattr(toolkit, "_USUAL", tmp_path / "local/cuda")
    monkeypatch.setattr(toolkit, "library_path", lambda _name: programs / "python3")
    monkeypatch.setattr(os, "sync", lambda: None)
    return Index(tmp_path / "index")


def installed(built):
    return sorted(path.stem for path in built.folder.glob("lib/*/site-packages/*.dist-info"))


def test_runtimes_keep_the_names_that_release_0_1_0_gave_them():
    assert Recipe("1.0.1").name == "1.0.1-bc2cf3b11416"
    assert Recipe("0.5.23", packages=["idna"], no_deps=True).name == "0.5.23-52c1243c7433"
    choices = [{}, {"overrides": ["a"]}, {"excludes": ["a"]}, {"python_version": "3.12"}]
    assert len({Recipe("1.0.1", **choice).name for choice in choices}) == 4


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"python_version": 3.1}, "in quotes"),
        ({"excludes": ["a==1"]}, "without a version"),
        ({"overrides": ["-e ."]}, "one requirement"),
    ],
)
def test_bad_choices_are_refused(options, reason):
    with pytest.raises(Refused, match=reason):
        Recipe("1.0.1", **options)


@pytest.mark.parametrize("packages", [[], ["sglang"]])
def test_the_grammar_package_that_needs_rust_is_left_out(index, packages):
    index.add("sglang", "1.0.1", "outlines==0.1.11")
    index.add("outlines", "0.1.11", "outlines_core==0.1.26")
    index.add_source("outlines-core", "0.1.26")
    assert installed(index.build(packages=packages)) == ["outlines-0.1.11", "sglang-1.0.1"]


def test_a_release_with_a_wheel_comes_before_a_newer_one_without(index):
    index.add("sglang", "1.0.1", "kernels")
    index.add("kernels", "1.0")
    index.add_source("kernels", "2.0")
    assert installed(index.build()) == ["kernels-1.0", "sglang-1.0.1"]


def test_any_other_pin_without_a_wheel_is_built_and_never_left_out(index):
    index.add("sglang", "1.0.1", "kernels==2.0")
    index.add_source("kernels", "2.0")
    with pytest.raises(Failure, match=r"Failed to (download and )?build `kernels==2\.0`"):
        index.build()


def test_an_index_that_wants_a_password_is_not_said_to_lack_a_package(index):
    class Unauthorized(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Unauthorized) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        wanted = Recipe("1.0.1", index_url=f"http://127.0.0.1:{server.server_port}/", system_packages=[])
        with pytest.raises(Failure, match="401 Unauthorized") as failure:
            build.ensure(wanted, Report())
        server.shutdown()
    assert "lacks" not in str(failure.value)


def test_every_pin_that_the_index_lacks_is_named_in_one_run_and_can_be_relaxed(index):
    index.add("sglang", "1.0.1", "sgl-deep-gemm==0.3.0", "sgl-fa3==0.1.0.post1", "idna==3.0")
    index.add("sgl-deep-gemm", "0.2.5")
    index.add("idna", "3.0")
    with pytest.raises(Refused, match="sglang_runtime_overrides") as refusal:
        index.build()
    assert "sgl-deep-gemm==0.3.0" in str(refusal.value) and "sgl-fa3" in str(refusal.value)
    assert "idna" not in str(refusal.value)
    assert not list(index.folder.parent.glob("runtimes/*"))
    relaxed = index.build(overrides=["sgl-deep-gemm"], excludes=["sgl_fa3"])
    assert installed(relaxed) == ["idna-3.0", "sgl_deep_gemm-0.2.5", "sglang-1.0.1"]


def test_a_version_that_the_index_lacks(index):
    index.add("sglang", "1.0.1")
    with pytest.raises(Refused, match=r"has no sglang==1\.0\.7: choose another version"):
        index.build("1.0.7")


def test_a_python_that_sglang_has_no_wheels_for(index):
    index.add("sglang", "1.0.1", tag="cp38-cp38-manylinux2014_x86_64")
    with pytest.raises(Refused, match="python_version"):
        index.build()


def test_a_python_that_cannot_be_had(index, monkeypatch):
    monkeypatch.setenv("UV_PYTHON_INSTALL_MIRROR", index.folder.as_uri())
    with pytest.raises(Refused, match=r"no environment with Python 3\.8 could be made"):
        index.build(python_version="3.8")


def test_an_old_uv_on_the_path_is_passed_over(index, tmp_path, monkeypatch):
    index.add("sglang", "1.0.1")
    (tmp_path / "bin/uv").write_text("#!/bin/sh\necho uv 0.9.3\n")
    (tmp_path / "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(uv, "_OWN", Path(uv_package.find_uv_bin()).parents[1])
    assert installed(index.build()) == ["sglang-1.0.1"]


@pytest.fixture
def for_cuda(index):
    index.add("sglang", "1.0.1", "torch")
    index.add("torch", "2.15.0", files={"torch/version.py": "cuda: Optional[str] = '13.2'\n"})
    return index.build()


def offer_toolkit(index):
    for version in ("13.2.2", "13.5.0"):
        index.add("cuda-toolkit", version, files={f"nvidia/cu13/{name}": version for name in TOOLKIT_FILES})


def host_toolkit(tmp_path, version, without=""):
    files = dict.fromkeys(("bin/nvcc", "include/cuda_runtime.h", "include/curand.h", "lib64/libcudart.so"), "")
    for name, text in {**files, "include/cuda.h": f"#define CUDA_VERSION {version}\n", "lib64/stubs/x": ""}.items():
        if name != without:
            (tmp_path / "local/cuda" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "local/cuda" / name).write_text(text)


@pytest.mark.parametrize("host", [None, (12080, ""), (13000, ""), (14000, ""), (13020, "include/curand.h")])
def test_a_built_runtime_gains_a_toolkit_and_keeps_its_packages(index, for_cuda, tmp_path, host):
    offer_toolkit(index)
    if host:
        host_toolkit(tmp_path, *host)
    before = installed(for_cuda)
    assert toolkit.ensure(for_cuda, Report())
    assert not toolkit.ensure(for_cuda, Report())
    assert installed(for_cuda) == before
    home = for_cuda.folder / "cuda"
    assert toolkit.environment(for_cuda.python, {}) == {"CUDA_HOME": str(home), "LIBRARY_PATH": f"{home}/lib64/stubs"}
    assert [(home / f"lib64/lib{name}.so").read_text() for name in ("cudart", "nvrtc")] == ["13.2.2"] * 2
    assert (home / "lib64/stubs/libcuda.so").exists()
    assert toolkit.environment(for_cuda.python, {"CUDA_PATH": "/theirs"}) == {}


def test_a_suitable_toolkit_of_the_host_is_used(for_cuda, tmp_path):
    host_toolkit(tmp_path, 13030)
    assert not toolkit.ensure(for_cuda, Report())
    assert toolkit.environment(for_cuda.python, {})["CUDA_HOME"] == str(tmp_path / "local/cuda")


def test_a_toolkit_that_cannot_be_had_is_reported_and_tried_again(index, for_cuda):
    report = Report()
    assert not toolkit.ensure(for_cuda, report)
    assert "could not get its CUDA toolkit" in report.warnings[0]
    assert toolkit.environment(for_cuda.python, {}) == {}
    offer_toolkit(index)
    assert toolkit.ensure(for_cuda, report)
