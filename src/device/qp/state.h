/* What entering a state does to a QP. ibv_modify_qp() calls this, and so does work that fails. */
#pragma once

#include "device/qp/qp.h"

void qp_raise(struct qp *qp, enum ibv_event_type event);
/* Shows peers which direct copies the QP now allows, and stops those that it no longer does. */
void qp_publish_rights(struct qp *qp);
/* Moves the QP to ERR, and flushes all its work in order. */
void qp_enter_error(struct qp *qp);
/* Moves a UC or UD QP to SQE, and flushes only its send queue. */
void qp_enter_send_error(struct qp *qp);
/* Moves the QP to ERR and raises `event`, unless the QP is in ERR already. */
void qp_fail(struct qp *qp, enum ibv_event_type event);
/* Fails a QP for a cause outside its own work, with IBV_EVENT_QP_FATAL or with no event. */
void qp_break(struct qp *qp, bool with_event);
/* Drops the QP's work, completions and connection. */
void qp_reset(struct qp *qp);
