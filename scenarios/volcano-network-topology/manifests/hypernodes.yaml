# The network as a tree: racks are tier 1, blocks tier 2, and the whole lab tier 3.
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: rack-1
spec:
  tier: 1
  members:
    - type: Node
      selector: {labelMatch: {matchLabels: {gpulab.dev/rack: rack-1}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: rack-2
spec:
  tier: 1
  members:
    - type: Node
      selector: {labelMatch: {matchLabels: {gpulab.dev/rack: rack-2}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: rack-3
spec:
  tier: 1
  members:
    - type: Node
      selector: {labelMatch: {matchLabels: {gpulab.dev/rack: rack-3}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: rack-4
spec:
  tier: 1
  members:
    - type: Node
      selector: {labelMatch: {matchLabels: {gpulab.dev/rack: rack-4}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: block-1
spec:
  tier: 2
  members:
    - {type: HyperNode, selector: {exactMatch: {name: rack-1}}}
    - {type: HyperNode, selector: {exactMatch: {name: rack-2}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: block-2
spec:
  tier: 2
  members:
    - {type: HyperNode, selector: {exactMatch: {name: rack-3}}}
    - {type: HyperNode, selector: {exactMatch: {name: rack-4}}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: lab
spec:
  tier: 3
  members:
    - {type: HyperNode, selector: {exactMatch: {name: block-1}}}
    - {type: HyperNode, selector: {exactMatch: {name: block-2}}}
