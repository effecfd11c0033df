name: checks

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

# A new commit cancels its pull request's run. Every other run is in a group of its own.
concurrency:
  group: checks-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

env:
  GPULAB_CACHE: /tmp/gpulab/cache

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - run: make lint

  tests:
    runs-on: ubuntu-24.04
    # With an empty cache, most of this goes on building controllers.
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Cache the local lab's programs
        uses: actions/cache@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
        with:
          path: ${{ env.GPULAB_CACHE }}/tools
          key: local-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('cluster/versions.yaml', 'cluster/locks/**') }}
          # Entries are named by version, so an older cache spares the builds of unchanged pins.
          restore-keys: local-${{ runner.os }}-${{ runner.arch }}-
      - run: make test
        env:
          PYTEST_ADDOPTS: --junitxml=junit/test.xml
      - run: make test-thorough
        env:
          PYTEST_ADDOPTS: --junitxml=junit/test-thorough.xml
      - name: Upload JUnit
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: junit-tests
          path: junit/
          overwrite: true
