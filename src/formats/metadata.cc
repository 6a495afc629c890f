#include "formats/metadata.h"
