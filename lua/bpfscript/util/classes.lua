-- The method tables of values that have methods from two layers. The value's own module fills in most, and
-- init.lua adds those that need a later layer, without loading either.

return { Profile = {}, Diff = {}, Object = {} }
