#pragma once

// The C++ interface in one header.

#include "devhal/allocator.h"
#include "devhal/buffer.h"
#include "devhal/device.h"
#include "devhal/diagnostics.h"
#include "devhal/dlpack.h"
#include "devhal/dtype.h"
#include "devhal/error.h"
#include "devhal/event.h"
#include "devhal/graph.h"
#include "devhal/kernel.h"
#include "devhal/mem_pool.h"
#include "devhal/memory.h"
#include "devhal/ops.h"
#include "devhal/settings.h"
#include "devhal/sharing.h"
#include "devhal/stream.h"
#include "devhal/tensor.h"
#include "devhal/trace.h"
