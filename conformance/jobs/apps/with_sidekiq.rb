# The worker is `sidekiq -r ./with_sidekiq.rb`, and the client `ruby with_sidekiq.rb check | enqueue`.

require "sidekiq"
require "sidekiq/api"

Redis.silence_deprecations = true if Redis.respond_to?(:silence_deprecations=)
Sidekiq.configure_server do |config|
  (config.respond_to?(:[]=) ? config : config.options)[:poll_interval_average] = 0.5
end

def note(name, line = "attempt")
  File.write(File.join(ENV["NOTES"], name), "#{line}\n", mode: "a")
end

def notes(name)
  path = File.join(ENV["NOTES"], name)
  File.exist?(path) ? File.readlines(path, chomp: true) : []
end

def wait_until
  sleep 0.02 until yield
end

def expect(wanted, found)
  raise "expected #{wanted.inspect}, found #{found.inspect}" unless wanted == found
end

class Add
  include Sidekiq::Job
  def perform(left, right) = note("sums", left + right)
end

class Now
  include Sidekiq::Job
  def perform = note("time", Time.now.to_f)
end

class Doomed
  include Sidekiq::Job
  sidekiq_options retry: 1
  sidekiq_retry_in { 1 }

  def perform
    note("doomed")
    raise "never"
  end
end

class Hanging
  include Sidekiq::Job

  def perform
    note("hanging")
    sleep if notes("hanging").one?
  end
end

class Slow
  include Sidekiq::Job

  def perform(tag)
    sleep 0.04
    note("finished", tag)
  end
end

CHECKS = {
  "jobs" => lambda do
    Add.perform_bulk([[2, 3], [4, 5]])
    wait_until { notes("sums").size == 2 }
    expect %w[5 9], notes("sums").sort
  end,
  "retries" => lambda do
    Doomed.perform_async
    wait_until { Sidekiq::DeadSet.new.size == 1 }
    expect 2, notes("doomed").size
  end,
  "delayed jobs" => lambda do
    due = Time.now.to_f + 1
    Now.perform_in(1)
    wait_until { notes("time").any? }
    expect true, notes("time").first.to_f >= due
  end,
  "statistics" => lambda do
    wait_until { Sidekiq::Stats.new.processed == 5 }
    expect [2, 1], [Sidekiq::Stats.new.failed, Sidekiq::ProcessSet.new.count]
  end,
  # After SIGKILL only Sidekiq Pro recovers the job in hand.
  "a stopped worker" => lambda do
    Hanging.perform_async
    wait_until { notes("hanging").any? }
    puts "SIGTERM"
    $stdin.gets
    wait_until { notes("hanging").size == 2 }
  end
}

def check
  CHECKS.each do |name, body|
    body.call
    puts name
  end
end

def enqueue
  $stdin.each_line(chomp: true) do |tag|
    Slow.perform_async(tag)
    puts "answered"
  rescue StandardError
    puts "failed"
  end
end

if $PROGRAM_NAME == __FILE__
  $stdout.sync = true
  send(ARGV.first)
end
