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
}

foreach name, subject : fuzzers
  if get_option('fuzzers')
    executable('fuzz_' + name, name + '.c', dependencies: subject, link_args: '-fsanitize=fuzzer')
  else
    static_library('fuzz_' + name, name + '.c', dependencies: subject)
  endif
endforeach
