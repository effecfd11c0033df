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
  GPULAB_HOME: /tmp/gpulab/home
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

  # Together, these are `make test-all`.
  tests:
    name: ${{ matrix.target }}
    runs-on: ubuntu-24.04
    # More than the step's own limit, so that a run that hangs still saves what it built.
    timeout-minutes: 100
    strategy:
      fail-fast: false
      matrix:
        target: [test, test-library, test-images, test-thorough]
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Allow user namespaces, which KAI and several operators run in
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Restore the local lab's programs
        id: programs
        uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
        with:
          path: ${{ env.GPULAB_CACHE }}/tools
          key: ${{ matrix.target }}-on-${{ runner.arch }}-${{ hashFiles('cluster/versions.yaml', 'cluster/locks/**') }}-passed
          # Entries are named by version, so any earlier cache spares the builds of unchanged pins.
          restore-keys: ${{ matrix.target }}-on-${{ runner.arch }}-
      - run: make "$TARGET"
        # With an empty cache, most of this goes on building controllers.
        timeout-minutes: 90
        env:
          PYTEST_ADDOPTS: --junitxml=junit/${{ matrix.target }}.xml --basetemp=/tmp/gpulab-tests
      - name: Save the programs, whether or not the tests passed
        if: ${{ !cancelled() && steps.programs.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
        with:
          path: ${{ env.GPULAB_CACHE }}/tools
          # A key is written once, and a job that failed may not have built everything.
          key: ${{ matrix.target }}-on-${{ runner.arch }}-${{ hashFiles('cluster/versions.yaml', 'cluster/locks/**') }}-${{ job.status == 'success' && 'passed' || github.run_id }}
      - name: Upload JUnit
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: junit-${{ matrix.target }}
          path: junit/
          if-no-files-found: ignore
          overwrite: true
      - name: Upload the saved failures
        if: failure()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: failures-${{ matrix.target }}
          # Most tests have a home of their own.
          path: |
            ${{ env.GPULAB_HOME }}/failures/
            /tmp/gpulab-tests/*[0-9]/failures/
          if-no-files-found: ignore
          retention-days: 14
          overwrite: true

  # The only job that runs upstream's published images and charts on `local`. It keeps no cache,
  # so that each run pulls them.
  published-images:
    name: published images on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    env:
      GPULAB_SOURCE: images
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./
        with:
          cache: false
      - run: gpulab doctor
      - name: Run the library
        timeout-minutes: 25
        uses: ./
        with:
          run: --all
          reports: reports/scenarios
          cache: false
      - name: Run its controls
        timeout-minutes: 25
        uses: ./
        with:
          run: --all --control
          reports: reports/controls
          cache: false
      - name: Collect logs
        if: failure()
        # Never copy all of the lab's folder: it holds the kubeconfig.
        run: |
          mkdir -p reports
          cp -r "$GPULAB_HOME/labs/local/logs" reports/logs || true
          gpulab status > reports/status.txt 2>&1 || true
      - name: Upload the reports, which hold each image's digest
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: published-images-${{ matrix.runner }}
          path: reports/
          overwrite: true
      - name: Upload the saved failures
        if: failure()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: failures-published-images-${{ matrix.runner }}
          path: ${{ env.GPULAB_HOME }}/failures/
          if-no-files-found: ignore
          retention-days: 14
          overwrite: true
