# A lab's own GPU hosts as a Ray cluster. Fill in the four values marked FILL IN, then see docs/cluster.md.
cluster_name: ced

provider:
  type: local
  head_ip: HEAD_ADDRESS # FILL IN
  worker_ips: [WORKER_ADDRESSES] # FILL IN, with commas between them

auth:
  ssh_user: USER_NAME # FILL IN
  # Ray copies this key to the head, which logs in to the workers with it. It can have no passphrase.
  ssh_private_key: KEY_FILE # FILL IN

# The sources are relative to the folder where `ray up` runs. They are named one by one because Ray hashes
# all that a mount holds, excluded or not: .venv would slow it, and a dangling link in runs/ would stop it.
file_mounts:
  ~/ced-src/ced: ced
  ~/ced-src/configs: configs
  ~/ced-src/examples: examples
  ~/ced-src/tune: tune
  ~/ced-src/Makefile: Makefile
  ~/ced-src/README.md: README.md
  ~/ced-src/constraints.txt: constraints.txt
  ~/ced-src/pyproject.toml: pyproject.toml
rsync_exclude: [__pycache__]

setup_commands:
  - make -C ~/ced-src setup
  # Ray calls plain `python` and `ray`, in an interactive shell that has read ~/.bashrc last.
  - grep -qs ced-src/.venv ~/.bashrc || printf '\nexport PATH=~/ced-src/.venv/bin:$PATH\n' >>~/.bashrc

# A restart would end every sweep, so `ray up` leaves alone a head whose autoscaler is running.
# With the newer autoscaler, the local provider's workers never join.
head_start_ray_commands:
  - |
    if pgrep -u "$USER" -f '[m]onitor.py.*autoscaling-config' >/dev/null; then
      echo 'Ray is left running. To restart it, run `ray down` first.'
    else
      ray stop
      export RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL=disabled:
      ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
    fi

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
