/* Correct, but prints other lines, which its own rules.toml describes. */
#define REQUEST_LINE "[%d] state: WANTED\n"
#define ENTER_LINE "[%d] state: HELD\n"
#define LEAVE_LINE "[%d] state: RELEASED\n"
#include "solution.c"
