/* A test that needs a verbs device, and is skipped on the other transports. */
#pragma once

#include "rig/rig.h"

#define DEVICE_TEST(name) \
	static void name##_body(void); \
	MSG_TEST(name) \
	{ \
		skip_unless(on_verbs(), "it tests the use of a verbs device"); \
		name##_body(); \
	} \
	static void name##_body(void)
