# shellcheck shell=bash disable=SC2034
# Where a test runs its server and its client: both here, unless between.sh has started it.
# A command that starts with "${on_server[@]}" or "${on_client[@]}" runs on that side.

between_hosts() { [[ -n ${HOSTS_SERVER:-} ]]; }
# Programs on UC and UD wait for ever for what is lost.
is_lossy() { ((${HOSTS_LOSS:-0} > 0)); }

readonly PATH_MTU=${HOSTS_PATH_MTU:-4096} GID_INDEX=${HOSTS_GID_INDEX:-0}
on_server=() on_client=()
if between_hosts; then
	on_server=(ip netns exec host1) on_client=(ip netns exec host2)
fi
