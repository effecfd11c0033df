# Every pin, once. Override one for a lab with `--pin NAME=VERSION`.
# After an edit here, `make lock` refreshes the checksums in cluster/locks.
version: 1

pins:
  # Fetched from conda-forge.
  kubernetes: "1.34.3"
  helm: "4.2.0"
  go: "1.26.3"
  prometheus: v2.34.0

  # Built from their Go modules.
  etcd: v3.6.18
  kwok: v0.8.0
  kind: v0.31.0  # its node image is the kubernetes pin, by the digest in cluster/locks

  # Components: a Go module on `local`, the published chart and images elsewhere.
  kueue: v0.19.2
  kai: v0.16.9
  volcano: v1.15.1
  lws: v0.10.0
  jobset: v0.12.0
  trainer: v2.2.1
  appwrapper: v1.2.2
  kuberay: v1.6.2
  dra: v0.4.0

  # Real GPU nodes. `kubeadm` is their Kubernetes: Run:ai 3.0 takes 1.35 and 1.36.
  kubeadm: v1.35.1
  containerd: v2.2.1
  runc: v1.3.4
  cni-plugins: v1.8.0
  gpu-operator: v26.7.1
  driver: "615.71.09"
  # What an inventory's "stack": "older" puts in the place of those two.
  older-gpu-operator: v26.3.3
  older-driver: "580.126.20"
