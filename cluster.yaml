# A head and autoscaling workers on AWS, for Ray's launcher (2.61 or later). See docs/clusters.md.
# Launching it costs money.
cluster_name: lyapswitch
auth_mode: token # `ray up` makes ~/.ray/auth_token if there is none, and ships it to every node

max_workers: 16
upscaling_speed: 1.0
idle_timeout_minutes: 5

# Ray's own security group admits SSH from outside and nothing else. Add no rule for the dashboard:
# `ray dashboard cluster.yaml` reaches it through SSH.
provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: rayproject/ray:2.61.0-py314-cpu
  container_name: lyapswitch

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # its cores are for Ray and for the jobs' drivers
    node_config:
      InstanceType: m6i.xlarge
      # Amazon's current Ubuntu image with Docker, in any region. The head needs leave to read it: see docs/clusters.md.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-ubuntu-22.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 256}}
  worker:
    min_workers: 1
    max_workers: 16
    resources: {}
    node_config:
      InstanceType: c6i.4xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot} # a lost node's work is redone

file_mounts:
  ~/lyapswitch/platform: platform
  ~/lyapswitch/pyproject.toml: pyproject.toml
  ~/lyapswitch/README.md: README.md
rsync_exclude: ["**/__pycache__", "**/*.egg-info"]

setup_commands:
  - pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu # PyPI's build brings 5 GB of CUDA
  - pip install --editable ~/lyapswitch
  - lyapswitch certify pendulum --workers 0 --out /tmp/lyapswitch-warm-up # compiles the kernels for this node
head_setup_commands:
  - pip install boto3

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --object-manager-port=8076 --dashboard-host=127.0.0.1
    --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076 --disable-usage-stats
