#pragma once

#include "devhal/buffer.h"
#include "devhal/device.h"
#include "devhal/diagnostics.h"
#include "devhal/dtype.h"
#include "devhal/error.h"
#include "devhal/event.h"
#include "devhal/memory.h"
#include "devhal/ops.h"
#include "devhal/settings.h"
#include "devhal/stream.h"
#include "devhal/tensor.h"
#include "devhal/trace.h"
