#include "text/reply_text.h"
