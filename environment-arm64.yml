# The cross compiler and the emulator for `make check-arm64`, which creates it in .env-arm64/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx_impl_linux-aarch64=14
  - qemu-execve-aarch64=10
