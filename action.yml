name: gpulab
description: Run scenarios, check queues or plan a change, on real Kubernetes GPU schedulers with simulated GPUs.

inputs:
  run:
    description: The arguments of `gpulab run`, such as `./scenarios --control`.
    default: ""
  check:
    description: The arguments of `gpulab check`, such as `--from capture -f queues`.
    default: ""
  plan:
    description: The arguments of `gpulab plan`, such as `--from capture -f queues`.
    default: ""
  reports:
    description: The folder for the JUnit, JSON, HTML and Markdown reports.
    default: gpulab-reports
  cache:
    description: Whether to cache gpulab's dependencies and the lab's programs.
    default: "true"

outputs:
  exit-code:
    description: gpulab's own. 0 is as expected, 1 a finding, 2 bad input, 3 no verdict.
    value: ${{ steps.gpulab.outputs.exit-code }}
  junit:
    description: The path of the JUnit report.
    value: ${{ steps.gpulab.outputs.junit }}
  json:
    description: The path of the JSON report, if gpulab got as far as writing one.
    value: ${{ steps.gpulab.outputs.json }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
      with:
        python-version: "3.11"
        update-environment: false
    - id: prepare
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: 'sh "$GITHUB_ACTION_PATH/scripts/action/step.sh" prepare'
    - id: venv
      if: inputs.cache == 'true' && steps.prepare.outputs.first-use == 'true'
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.prepare.outputs.venv }}
        key: ${{ steps.prepare.outputs.venv-key }}
    - id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: 'sh "$GITHUB_ACTION_PATH/scripts/action/step.sh" install'
    - if: inputs.cache == 'true' && steps.install.outputs.installed == 'true'
      uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.prepare.outputs.venv }}
        key: ${{ steps.prepare.outputs.venv-key }}
    - if: inputs.cache == 'true' && (inputs.run || inputs.check || inputs.plan) && steps.prepare.outputs.has-tools == 'false'
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.prepare.outputs.tools }}
        # Each saved key is this and a digest of what it holds, so the newest is restored.
        key: ${{ steps.prepare.outputs.tools-key }}
        restore-keys: ${{ steps.prepare.outputs.tools-key }}
    - id: gpulab
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_RUN: ${{ inputs.run }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_PLAN: ${{ inputs.plan }}
        INPUT_REPORTS: ${{ inputs.reports }}
      run: 'exec sh "$GITHUB_ACTION_PATH/scripts/action/step.sh" execute'
    - if: ${{ !cancelled() && inputs.cache == 'true' && steps.gpulab.outputs.tools-key }}
      uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        path: ${{ steps.prepare.outputs.tools }}
        key: ${{ steps.gpulab.outputs.tools-key }}
