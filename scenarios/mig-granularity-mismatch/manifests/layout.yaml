# What each node offers with all 8 of its GPUs cut into 7 slices, under the `mixed` strategy.
apiVersion: v1
kind: ConfigMap
metadata:
  name: layout
data:
  whole: "0"
  slices: "56"
