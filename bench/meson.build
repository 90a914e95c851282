pair = declare_dependency(
  link_with: static_library('pair', 'pair.c', dependencies: util),
  dependencies: util,
)
bench_programs = [
  executable('crowd', 'crowd.c', dependencies: [pair, adverb, device]),
  executable('idle_endpoint', 'idle_endpoint.c', dependencies: [pair, adverb]),
  executable('idle_qps', 'idle_qps.c', 'rc.c', dependencies: [pair, device]),
  executable('incast', 'incast.c', dependencies: [pair, adverb]),
  executable('limits', 'limits.c', dependencies: pair),
  executable('long_path', 'long_path.c', dependencies: pair),
  executable('scale', 'scale.c', 'rc.c', dependencies: [pair, device]),
  executable('shared_port', 'shared_port.c', dependencies: [pair, adverb]),
  executable('threads', 'threads.c', 'rc.c', dependencies: [pair, device]),
  executable('udp_stream', 'udp_stream.c', dependencies: pair),
]

if libfabric.found() and not get_option('tests').disabled()
  bench_programs += executable('fabric', 'fabric.c', dependencies: [pair, libfabric])
  bench_programs += executable('provider_cost', 'provider_cost.c', dependencies: [pair, adverb, libfabric])
endif

open_mpi = dependency('ompi-c', required: false, include_type: 'system')
if open_mpi.found() and not get_option('tests').disabled()
  bench_programs += executable('mpi_time', 'mpi_time.c', dependencies: open_mpi)
endif

ucx = dependency('ucx', required: false, include_type: 'system')
if ucx.found() and not get_option('tests').disabled()
  bench_programs += executable('ucx', 'ucx.c', '../src/cli/bench/pace.c', dependencies: [pair, ucx])
endif
