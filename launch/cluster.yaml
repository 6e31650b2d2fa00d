# A lab's own GPU hosts as a Ray cluster. Fill in the three values marked FILL IN, then see docs/sweeps.md.
cluster_name: ced

provider:
  type: local
  head_ip: HEAD_ADDRESS # FILL IN
  worker_ips: [WORKER_ADDRESS] # FILL IN

auth:
  ssh_user: USER # FILL IN

# The source is relative to the folder where `ray up` runs. A target named ~/ced would hide the package.
file_mounts:
  ~/ced-src: .
rsync_exclude: [.git, .venv, runs]

setup_commands:
  - make -C ~/ced-src setup
  - grep -q ced-src ~/.profile || echo 'export PATH=~/ced-src/.venv/bin:$PATH' >>~/.profile

# With the newer autoscaler, the local provider's workers never join.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=disabled:
    ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
