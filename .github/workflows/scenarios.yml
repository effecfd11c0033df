name: scenarios

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:
    inputs:
      scenarios:
        description: Names from `gpulab list`, separated by spaces or commas. Empty runs them all.
        type: string
        required: false

permissions:
  contents: read

# A new commit cancels its pull request's run. Every other run is in a group of its own.
concurrency:
  group: scenarios-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  GPULAB_HOME: /tmp/gpulab/home
  GPULAB_CACHE: /tmp/gpulab/cache

jobs:
  discover:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      scenarios: ${{ steps.choose.outputs.scenarios }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./
      - name: Choose the scenarios
        id: choose
        env:
          WANTED: ${{ inputs.scenarios }}
        run: |
          gpulab list --json > library.json
          python3 - >> "$GITHUB_OUTPUT" <<'PYTHON'
          import json, os, sys

          library = {each["name"]: each["control"] for each in json.load(open("library.json"))}
          wanted = set(os.environ["WANTED"].replace(",", " ").split() or library)
          if unknown := wanted - set(library):
              sys.exit(f"no such scenario: {', '.join(sorted(unknown))}; there are: {', '.join(library)}")
          # kind's nodes cannot share a GPU, and its clock cannot be moved.
          local = {"kai-min-runtime", "kueue-time-limit", *(name for name in wanted if "fraction" in name)}
          targets = {name: "local" if name in local else "kind" for name in sorted(wanted)}
          jobs = [{"name": name, "control": library[name], "target": targets[name]} for name in targets]
          print("scenarios=" + json.dumps(jobs))
          PYTHON

  scenario:
    name: ${{ matrix.name }}
    needs: discover
    runs-on: ubuntu-24.04
    # More than the steps' own limits together, so that a run that hangs still yields its logs.
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.discover.outputs.scenarios) }}
    env:
      INVENTORY: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./
      - name: Free disk space
        # A runner promises 14 GB. Nine nodes take 11 GiB, and each worker gets a copy of the
        # scenario's images, of which Ray's is the largest.
        run: |
          if [ "$(df --output=avail --block-size=1G / | tail -n 1)" -lt 40 ]; then
            sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/share/swift /usr/local/.ghcup \
              /opt/hostedtoolcache/CodeQL
            docker image prune --all --force
          fi
          df -h /
      - name: Check that the runner has room for the lab
        run: |
          sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
          gpulab doctor -i "$INVENTORY"
      - name: Run the scenario
        timeout-minutes: 20
        uses: ./
        with:
          run: ${{ matrix.name }} -i ${{ matrix.target }}
          reports: junit/scenario
      - name: Run its control
        if: matrix.control
        timeout-minutes: 10
        uses: ./
        with:
          run: ${{ matrix.name }} -i ${{ matrix.target }} --control
          reports: junit/control
      - name: Upload JUnit
        if: always()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: junit-${{ matrix.name }}
          path: junit/
          overwrite: true
      - name: Collect logs
        if: failure()
        timeout-minutes: 5
        # A lab that broke early lacks some of these. Never copy all of the lab's folder: it
        # holds the kubeconfig.
        run: |
          mkdir -p logs
          cp -r "$GPULAB_HOME/labs/$INVENTORY/logs" logs/lab || true
          cp -r "$GPULAB_CACHE/logs" logs/builds || true
          docker cp gpulab-kind-control-plane:/var/log/pods logs/pods || true
          gpulab status -i "$INVENTORY" > logs/status.txt 2>&1 || true
      - name: Upload logs
        if: failure()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: logs-${{ matrix.name }}
          path: logs/
          retention-days: 14
          overwrite: true
      - name: Upload the saved failures
        if: failure()
        uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: failures-${{ matrix.name }}
          path: ${{ env.GPULAB_HOME }}/failures/
          if-no-files-found: ignore
          retention-days: 14
          overwrite: true
