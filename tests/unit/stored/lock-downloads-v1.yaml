# The SHA-256 of each file that a GPU node downloads, as name, version and architecture.
version: 1
downloads:
  kubelet v1.35.1 amd64: e7343310e03ff0d424df4397bdfa4468947d6d1f0f93dac586c1e8d6e4086d5d
  kubeadm v1.35.1 amd64: 8a7ff344eef1bfba88f9a74b3fdc9ea4448c94f1b3cefb8c0aeeaf1f96e05053
  containerd v2.2.1 amd64: af3e82bac6abed58d45956c653244aa2be583359a9753614278ef652012f2883
  runc v1.3.4 amd64: 5966ca40b6187b30e33bfc299c5f1fe72e8c1aa01cf3fefdadf391668f47f103
  cni-plugins v1.8.0 amd64: ab3bda535f9d90766cccc90d3dddb5482003dd744d7f22bcf98186bf8eea8be6
  kubelet v1.35.1 arm64: 73475c6db8fd8a9780b1b378fa2f917875e6146166c24603c1abc6eafd4493a8
  kubeadm v1.35.1 arm64: 80097a3c4ef824f4edfe131d2bd429772c4be3a460c42a44f2320164a917de32
  containerd v2.2.1 arm64: 6b3b011ee388638eace05ac3be0eb32dfb4a43086695c29d06e997febd336f2e
  runc v1.3.4 arm64: d6dcab36d1b6af1b72c7f0662e5fcf446a291271ba6006532b95c4144e19d428
  cni-plugins v1.8.0 arm64: 57ce466fc3b79db1f19b8f4c63e07a1112306efa53c94fe810a2150dd9e07ddb
