# mkfs.btrfs, whose libraries conflict with those of environment.yml. `make check-long` creates it in .env-btrfs/.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - btrfs-progs
