# Builds and tests the wheel and the conda package. A version's tag also attaches them to its release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the conda package's build number counts the commits
          persist-credentials: false
      - name: Make room for the models and PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Install the system's programs that the tests need
        run: sudo apt-get update && sudo apt-get install --yes espeak-ng qemu-user
      - run: ./dev test wheel
      - run: ./dev test package
      - run: cp build/package/linux-64/parley-*.conda dist/
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist/
          if-no-files-found: error

  attach:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
      TAG: ${{ github.ref_name }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: packages
          path: dist
      - run: |
          gh release view "$TAG" >/dev/null 2>&1 || gh release create "$TAG" --verify-tag --notes "See CHANGELOG.md."
          gh release upload "$TAG" dist/* --clobber
