# The digest of kind's node image, as given in the release notes of the pinned kind.
version: 1
images:
  kindest/node:v1.34.3: sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48
