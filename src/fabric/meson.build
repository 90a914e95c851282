fabric_sources = files(
  'av.c',
  'completion/counter.c',
  'completion/cq.c',
  'completion/eq.c',
  'completion/waiter.c',
  'domain.c',
  'endpoint.c',
  'fabric.c',
  'info.c',
  'name.c',
  'peer.c',
  'progress.c',
  'progress_thread.c',
  'provider.c',
  'region.c',
  'transfer/atomic.c',
  'transfer/control.c',
  'transfer/keys.c',
  'transfer/message_calls.c',
  'transfer/operation.c',
  'transfer/receive.c',
  'transfer/rma.c',
  'transfer/send.c',
)

# libfabric loads every provider in a folder, so this one has a folder of its own, here too.
fabric_provider = shared_module(
  'adverb-fi',
  fabric_sources,
  dependencies: [util, adverb, libfabric],
  # Threads of the library's may outlast libfabric's dlclose().
  link_args: ['-Wl,-z,nodelete', '-Wl,--no-undefined'],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: get_option('libdir') / 'libfabric',
  install_rpath: '$ORIGIN/..',
)
fabric_provider_folder = meson.current_build_dir()
install_man('fi_adverb.7')
