/* Does not break ties, so a rank mistakes an equal bid for its own. */
#define FAULT TWO_LEADERS
#include "solution.c"
