# SPDX-License-Identifier: GPL-3.0-or-later
"""A comparison validates, deploys and measures each variant, writes its report, and returns to the original."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...module_utils._errors import Failure, Refused
from ...module_utils._records import decode
from ...module_utils._service.request import Action, Operation, ServiceResult
from ...module_utils._values import present
from .._terminal import published
from . import page, results, variants

# It runs a module on the host, in check mode if so told, and returns the result.
Module = Callable[[str, dict[str, Any], bool], dict[str, Any]]


@dataclass
class Comparison:
    host: str
    services: Sequence[Any]
    options: Mapping[str, Any]
    module: Module
    show: Callable[[str], None]

    def __post_init__(self) -> None:
        if not isinstance(self.options["benchmark"], Mapping):
            raise Refused("sglang_compare_benchmark must be a dictionary; -e name=value gives text, so use -e @FILE.")
        self._original = variants.original(self.services, self.options["service"])
        self._variants = variants.expand(self._original, self.options["variants"])
        self._levels = levels(self.options["concurrency"])
        self._outcomes: dict[str, dict[str, Any]] = {}

    def run(self, *, check_mode: bool) -> dict[str, Any]:
        began, folder = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), Path(self.options["output"]).expanduser()
        self._benchmark(self._levels, check_mode=True)
        # A rollback is due where an interrupted comparison has left a variant.
        if self._transact(self._original, check_mode=True).action not in (Action.NONE, Action.ROLLBACK):
            name = self._original["name"]
            raise Refused(f"{name} does not run as the inventory has it. Roll it out before comparing variants.")
        if not check_mode:
            folder.mkdir(parents=True, exist_ok=True)
        for name, variant in self._variants.items():
            self.show(f"Validate {name}")
            try:
                self._transact(variant, Operation.PREPARE, check_mode=check_mode)
            except Failure as failure:
                self._fail(name, "validate", failure)
        if check_mode:
            return {"changed": False}
        try:
            for name, variant in self._variants.items():
                if name not in self._outcomes:
                    self._measure(name, variant)
            # The report comes before the way back, so that a failure there does not cost the results.
            report = self._report(folder, began)
        finally:
            self.show("Return to the original")
            self._transact(self._original)
        return {**report, "changed": True}

    def _measure(self, name: str, variant: variants.Service) -> None:
        stage = "deploy"
        try:
            self.show(f"Deploy {name}")
            # The other variants' runtimes are about to be needed.
            serving = self._transact(variant, Operation.TRY, prune=False)
            if not serving.done:
                serving = self._transact(variant, Operation.VERIFY)
            stage, measured = "carry the load", []
            for level in self._levels:
                self.show(f"Measure {name} at concurrency {level}")
                measured += self._benchmark([level], url=serving.url, api_key=variant.get("api_key"))
        except Failure as failure:
            self._fail(name, stage, failure)
        else:
            self._outcomes[name] = {"levels": measured, "checks": [vars(check) for check in serving.checks]}

    def _fail(self, name: str, stage: str, failure: Failure) -> None:
        self.show(f"{name} failed to {stage}: {failure}")
        self._outcomes[name] = {"stage": stage, "error": str(failure)}

    def _report(self, folder: Path, began: str) -> dict[str, Any]:
        about = {"host": self.host, "time": began}
        document = results.document(self._original, self.options["variants"], self._outcomes, about)
        stem = folder / f"{self.host}-{self._original['name']}-{re.sub('[-:]', '', began)}"
        Path(f"{stem}.json").write_text(json.dumps(document, indent=4, sort_keys=True), encoding="utf-8")
        Path(f"{stem}.html").write_text(page.page(document), encoding="utf-8")
        found = {"summary": results.summary(document), "winners": document["winners"]}
        result = {"failed": not found["winners"], "msg": "\n".join([*found["summary"], f"report: {stem}.html"])}
        return result | published("sglang_compare", {self.host: found}, aggregate=True)

    def _transact(
        self, service: variants.Service, operation: Operation = Operation.APPLY, check_mode: bool = False, **more: bool
    ) -> ServiceResult:
        result = self._call("sglang_service", {"services": [service], "operation": operation.value, **more}, check_mode)
        return decode(ServiceResult, result["services"][0])

    def _benchmark(self, concurrency: list[int], check_mode: bool = False, **server: object) -> list[Any]:
        arguments = {**self.options["benchmark"], **server, "concurrency": concurrency, "validate_certs": False}
        return list(self._call("sglang_benchmark", present(arguments), check_mode)["levels"])

    def _call(self, module: str, arguments: dict[str, Any], check_mode: bool) -> dict[str, Any]:
        result = self.module(module, arguments, check_mode)
        if result.get("failed"):
            raise Failure(result.get("msg"))
        return result


def levels(written: Any) -> list[int]:
    """Extra vars and INI files give a list as 1,8 or as a single number."""
    words = ",".join(map(str, written if isinstance(written, list | tuple) else [written])).split(",")
    if not all(word.strip().isdecimal() for word in words):
        raise Refused(f"sglang_compare_concurrency must list whole numbers, not {written!r}")
    return list(dict.fromkeys(map(int, words)))
