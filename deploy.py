"""The lab, as a pyinfra deploy.

    pyinfra inventories/local.py deploy.py          # the same as: gpulab up
    pyinfra inventories/local.py deploy.py --dry    # what would change

The inventory says where the lab runs and which components it has. Versions are in
cluster/versions.yaml, each component's settings in charts-values/, and the steps in
src/gpulab/deploys.py.
"""

from gpulab.deploys import lab

lab()
