/* The QPs of every process on a device, which each process tells of when it is asked. */
#pragma once

#include <stdio.h>

/* Answers the request "qps", whose `arguments` it cuts up. */
void qp_list_answer(char *arguments, FILE *answer);
