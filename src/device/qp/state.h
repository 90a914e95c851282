/* What entering a state does to a QP, whether the program or a failure takes it there. */
#pragma once

#include "device/qp/qp.h"

void qp_raise(struct qp *qp, enum ibv_event_type event);
/* Shows peers what they may now do directly, and ends what they no longer may. */
void qp_publish_rights(struct qp *qp);
/* The error state: all its work is flushed, in order. */
void qp_enter_error(struct qp *qp);
/* What a send's failure does to UC and UD: only the send queue is flushed. */
void qp_enter_send_error(struct qp *qp);
/* The error state, with an event, unless it is there already. */
void qp_fail(struct qp *qp, enum ibv_event_type event);
/* The same from outside its work, with IBV_EVENT_QP_FATAL or no event. */
void qp_break(struct qp *qp, bool with_event);
/* Drops its work, its completions and its connection. */
void qp_reset(struct qp *qp);
