/*
 * The verbs as programs call them, through `struct adv_verbs` or the context. The macros here wrap
 * each entry point: they refuse the call if a fault is injected or the device has gone, and they
 * trace or explain its result.
 */
#pragma once

#include "device/context/context.h"
#include "diagnose/outcome.h"

/*
 * The last arguments format the call's arguments for the log. They must not read what `action`
 * frees.
 */
#define STATUS_CALL(name, context, action, ...) \
	outcome_status(CALL_##name, context_admits(context, CALL_##name) ? (action) : errno, \
		       __VA_ARGS__)
#define OBJECT_CALL(name, context, action, ...) \
	outcome_object(CALL_##name, context_admits(context, CALL_##name) ? (action) : NULL, \
		       __VA_ARGS__)
/* For verbs that fail with -1 and errno. */
#define MINUS_ONE_CALL(name, context, action, ...) \
	(STATUS_CALL(name, context, (action) ? errno : 0, __VA_ARGS__) ? -1 : 0)

/* Fill in the calls that <infiniband/verbs.h> makes through the context. */
void api_add_extensions(struct verbs_context *verbs);
void api_add_data_path(struct ibv_context_ops *ops);
/* Adds the new QP's number to the trace, and returns the QP. */
struct ibv_qp *api_name_qp(struct ibv_qp *qp);
