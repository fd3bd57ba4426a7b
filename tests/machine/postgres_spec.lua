local bs = require "bpfscript"
local postgres = require "tests.support.postgres"
local support = require "tests.support"
local waits = require "tests.support.waits"

local UPDATE = "UPDATE accounts SET balance = balance + 1 WHERE id = 1"

describe("PostgreSQL under pgbench, with a row held by one client", function()
  it("names the holding backend and the query, though deadlock_timeout restarts the wait", function()
    local server = postgres.start("-c", "deadlock_timeout=1s")
    local function query(text)
      return support.must(server.client("psql", "-Atc", text))
    end
    local function await_backend(condition)
      local pid
      support.eventually(function()
        pid = tonumber(query("SELECT pid FROM pg_stat_activity WHERE " .. condition))
        return pid
      end, condition)
      return pid
    end
    query "CREATE TABLE accounts AS SELECT 1 AS id, 0 AS balance"
    local folder = support.folder()
    support.write(folder .. "/update.sql", UPDATE .. "\n")
    support.must { "mkfifo", folder .. "/commit" }
    local pause = ("\\! cat %s/commit"):format(folder)
    local client =
      support.start(server.client("psql", "-c", "BEGIN", "-c", UPDATE, "-c", pause, "-c", "COMMIT"))
    local holder = await_backend "state = 'idle in transaction' AND query LIKE 'UPDATE%'"

    local point = ("usdt:%s:postgresql:query__"):format(server.binary)
    local span = ("%sstart..%sdone"):format(point, point)
    local whole = waits.open({ pid = server.pid }):start()
    local slow = waits.open({ pid = server.pid, span = span, label = "str(arg0)", slower = "1s" }):start()
    local pgbench =
      support.start(server.client("pgbench", "-n", "-t", "20", "-f", folder .. "/update.sql", "postgres"))
    local waiter = await_backend "wait_event = 'transactionid'"
    local function await_sleep()
      support.eventually(function()
        return waits.asleep(waiter)
      end, "the backend to sleep")
    end
    -- The chain needs the timeout, and then a second wait that is long enough to have a waker.
    await_sleep()
    bs.sleep(1.2)
    await_sleep()
    bs.sleep(1)
    support.write(folder .. "/commit", "\n")
    assert.equal(0, client:finish().status)
    assert.equal(0, pgbench:finish().status)

    local function assert_held(profile)
      local slept = profile:filter { pid = waiter, state = "sleeping", frame = "XactLockTableWait" }
      assert.is_true(slept.total > 1.7e9, tostring(profile:top(5, "cause")))
      local held = slept:filter(function(sample)
        return sample.holder and sample.holder.pid == holder
      end)
      assert.is_true(held.total > 0.99 * slept.total, tostring(slept:top(5, "cause")))
      assert.matches(", woken by postgres/" .. holder .. "$", held:group("cause")[1].key)
    end
    assert_held(whole:stop():read())
    local spans = slow:stop():read()
    assert_held(spans)
    local labels = {}
    for kept in spans:spans() do
      labels[kept.pid] = labels[kept.pid] or kept.label
    end
    assert.equal(UPDATE, labels[waiter]:match "[^\n]+")
  end)
end)
