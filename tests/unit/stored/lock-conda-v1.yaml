# Written by `make lock`.
version: 1
packages:
- name: go
  version: 1.26.3
  subdir: linux-64
  build: h1a1113d_0
  file: go-1.26.3-h1a1113d_0.conda
  sha256: 79ca91d63d14f0eb151a6e3e199b880e277e8485083f7001321b6c3178f877da
- name: kubernetes-helm
  version: 4.2.0
  subdir: linux-64
  build: h519d9b9_0
  file: kubernetes-helm-4.2.0-h519d9b9_0.conda
  sha256: 3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b
- name: kubernetes-client
  version: 1.34.3
  subdir: linux-64
  build: h6950dcc_0
  file: kubernetes-client-1.34.3-h6950dcc_0.conda
  sha256: 1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e
- name: kubernetes-server
  version: 1.34.3
  subdir: linux-64
  build: h6950dcc_0
  file: kubernetes-server-1.34.3-h6950dcc_0.conda
  sha256: 631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907
- name: prometheus
  version: 2.34.0
  subdir: linux-64
  build: ha8f183a_0
  file: prometheus-2.34.0-ha8f183a_0.tar.bz2
  sha256: 8fa3d0b91d722c2e98ce9f74f497f9e5a7134f60cd9454766a84bd887b948954
