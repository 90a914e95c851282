#!/usr/bin/env bash
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need ibv_devinfo

"$ADVERB" run -- ibv_devinfo >"$scratch/brief" 2>&1 || fail ibv_devinfo
expect_line brief '^hca_id:\s+adverb0$'
expect_line brief 'state:\s+PORT_ACTIVE'
expect_line brief 'link_layer:\s+Ethernet'

"$ADVERB" run -- ibv_devinfo -v -d adverb0 >"$scratch/verbose" 2>&1 || fail ibv_devinfo -v
expect_line verbose 'max_qp:\s+[1-9]'
expect_line verbose 'GID\[ *0\]:.*RoCE v2'

"$ADVERB" run -- ibv_devinfo -l >"$scratch/list" 2>&1 || fail ibv_devinfo -l
expect_line list '^1 HCA found'
