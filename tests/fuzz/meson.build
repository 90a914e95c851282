msg_tcp_sources = files(
  '../../src/msg/base/text.c',
  '../../src/msg/transport/chunks.c',
  '../../src/msg/transport/replay.c',
  '../../src/msg/transport/tcp/input.c',
  '../../src/msg/transport/tcp/output.c',
  '../../src/msg/transport/tcp/socket.c',
  '../../src/msg/transport/tcp/tcp.c',
)

# Any compiler checks these. `make fuzz` links them with clang's libFuzzer.
fuzzers = {
  'cm': cm_core,
  'ipoib': ipoib_core,
  'messages': declare_dependency(
    sources: [msg_wire_sources, files('../msg/wire/soundness.c')],
    include_directories: '../msg',
    dependencies: [util, isal],
  ),
  'packets': roce_rig,
  'ring': declare_dependency(
    sources: files('../../src/msg/transport/shm/polling.c'),
    dependencies: util,
  ),
  'stream': declare_dependency(
    sources: [msg_wire_sources, msg_tcp_sources],
    dependencies: [util, isal],
  ),
}

foreach name, subject : fuzzers
  if get_option('fuzzers')
    executable('fuzz_' + name, name + '.c', dependencies: subject, link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz_' + name, name + '.c', dependencies: subject)
  endif
endforeach
