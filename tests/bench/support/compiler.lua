-- A compiler as a workload. Its stacks are deep, few of them repeat, and it has no frame pointers.

local support = require "tests.support"

local compiler = { COMMAND = "g++ -O2 -c words.cc -o /dev/null" }

local HIGH_RATE, MOST_CPUS = 50000, 8

local SOURCE = [[
#include <algorithm>
#include <iostream>
#include <regex>
#include <unordered_map>

int main()
{
    std::unordered_map<std::string, int> counts;
    std::regex word("[a-z]+");
    for (std::string line; std::getline(std::cin, line);)
        for (std::sregex_iterator at(line.begin(), line.end(), word), end; at != end; ++at)
            counts[at->str()]++;
    std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
    std::stable_sort(sorted.begin(), sorted.end());
    for (const auto &entry : sorted)
        std::cout << entry.first << ' ' << entry.second << '\n';
}
]]

-- A new folder, in which COMMAND works.
function compiler.folder()
  local folder = support.folder()
  support.write(folder .. "/words.cc", SOURCE)
  return folder
end

-- A script that runs a shell command once for each CPU, and record.lua's flags for 50,000 samples a second of that.
function compiler.on_all_cpus(command)
  local cpus = math.min(tonumber(support.must { "nproc" }), MOST_CPUS)
  return (command .. " & "):rep(cpus) .. "wait", "-F", math.floor(HIGH_RATE / cpus)
end

function compiler.percent_lost(profile)
  return 100 * profile:filter({ frame = "[lost]" }).total / profile.total
end

return compiler
