# SPDX-License-Identifier: GPL-3.0-or-later
"""A handover keeps clients from its servers' ports and from the standbys' gates, until the checks have passed."""

from __future__ import annotations

from collections.abc import Iterable

from .._host import netfilter
from .._host.netfilter import Address, Hold
from .._report import Report
from .._service.revision import Revision


def of_clients(revisions: Iterable[Revision]) -> Hold:
    return Hold("clients", sorted({(revision.host, revision.port) for revision in revisions}))


def of_gates(addresses: Iterable[Address]) -> Hold:
    """A gate asks for no key, and whoever opened one would start a second load on the live GPUs."""
    return Hold("gates", sorted(addresses))


def end_all() -> None:
    for hold in (of_clients([]), of_gates([])):
        hold.end()


def warn_of_gaps(name: str, revision: Revision, report: Report) -> None:
    if obstacle := netfilter.obstacle():
        report.warn(
            f"{name}: nftables cannot be used here ({obstacle}). Other hosts can reach the server's inner ports. "
            "During a handover, clients are refused, and may then be answered before the checks have passed."
        )
    elif revision.open_because and "firewall" not in revision.settings:
        report.warn(f"{name}: its inner ports stay open, since {revision.open_because}. firewall: false confirms that.")
