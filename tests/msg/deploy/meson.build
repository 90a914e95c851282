deploy_programs = {
  'deploy': {
    'sources': ['addresses.c', 'fallback.c', 'networks.c', 'relays.c', 'shared_port.c', 'users.c'],
    'suite': ['msg', 'sanitize'],
  },
  'outages': {'sources': ['outages.c'], 'suite': ['long']},
}

foreach name, program : deploy_programs
  test(
    'msg-' + name,
    find_program('isolated.sh'),
    args: executable(
      'test_msg_' + name,
      ['app.c', 'hosts.c', '../wire/by_hand.c', program['sources'], msg_wire_sources],
      include_directories: msg_includes,
      link_with: msg_rig,
      dependencies: [msg_dependencies, isal],
    ),
    env: {'ADVERB': adverb_program.full_path()},
    depends: adverb_program,
    suite: program['suite'],
    timeout: 600,
  )
endforeach

# The variables of ../../middleware exist only in such a build.
if get_option('b_sanitize') == 'none'
  test(
    'msg-deploy-alltoall',
    find_program('alltoall.sh'),
    env: middleware_environment,
    depends: middleware_needs,
    suite: 'long',
    timeout: 600,
  )
endif
