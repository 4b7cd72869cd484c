---
name: Test

"on":
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: 17 3 * * 1
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    name: make ${{ (github.event_name == 'push' || github.event_name == 'pull_request') && 'test' || 'test-full' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - name: Test
        run: make ${{ (github.event_name == 'push' || github.event_name == 'pull_request') && 'test' || 'test-full' }}
      - name: Build the archive
        run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: collection
          path: build/dist/*.tar.gz
