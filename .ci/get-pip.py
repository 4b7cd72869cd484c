# SPDX-License-Identifier: GPL-3.0-or-later
"""Takes the place of get-pip.py in ansible-test's cache, so that sanity needs no site but the package index."""

import subprocess
import sys

subprocess.run([sys.executable, "-m", "ensurepip"], check=True, stdout=subprocess.DEVNULL)
pins = [word for word in sys.argv[1:] if "==" in word]
subprocess.run([sys.executable, "-m", "pip", "install", "--quiet", *pins], check=True)
