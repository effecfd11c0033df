# Volcano's Helm values, the same on every target. The images' tag comes from cluster/versions.yaml.

basic:
  # The chart always pulls, which fails offline, even for an image that the node already has.
  image_pull_policy: IfNotPresent

custom:
  # This changes what Volcano decides. Under the chart's own file, no queue gets back what it lent
  # and no gang keeps to its tier, so a lab could show neither. The changes:
  #   - `reclaim` and `capacity`, in place of `proportion`, let a queue take back what it deserves;
  #   - `network-topology-aware` reads HyperNodes;
  #   - without `overcommit`, a gang can queue up on a full cluster, as it must in order to reclaim.
  # Set this key to null in your own values to get the chart's file.
  # A file that Volcano cannot read is only logged, and its default then stays in force.
  scheduler_config_override: |
    actions: enqueue, allocate, reclaim, backfill
    tiers:
      - plugins:
          - name: priority
          - name: gang
            enablePreemptable: false
          - name: conformance
      - plugins:
          - name: drf
            enablePreemptable: false
          - name: predicates
          - name: capacity
          - name: nodeorder
          - name: binpack
          - name: network-topology-aware
