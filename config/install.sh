#!/bin/sh
# Links the files that `aircast init` wrote into a Debian or Ubuntu system. Run it as root, naming the parts:
#   install.sh broker service [camx] [prometheus] [grafana]
# It replaces no file, and can be run again.
set -eu

link() {
    mkdir -p "$(dirname "$2")"
    [ "$(readlink "$2")" = "$1" ] || ln -sT "$1" "$2"
}

units() {
    systemd-sysusers /etc/aircast/systemd/sysusers.conf
    for unit; do link "/etc/aircast/systemd/$unit" "/etc/systemd/system/$unit"; done
    systemctl daemon-reload
}

broker() {
    chown mosquitto:mosquitto /etc/aircast/mosquitto/passwords /etc/aircast/mosquitto/aircast.acl
    link /etc/aircast/mosquitto/aircast.conf /etc/mosquitto/conf.d/aircast.conf
    systemctl restart mosquitto
}

service() {
    units aircast.service aircast-backup.service aircast-backup.timer aircast-retrain.service aircast-retrain.timer
    for folder in /var/lib/aircast /var/backups/aircast; do
        [ -d "$folder" ] || install -d -m 750 -o aircast -g aircast "$folder"
        runuser -u aircast -- test -w "$folder" || { echo "the user aircast cannot write to $folder" >&2 && exit 1; }
    done
    systemctl enable --now aircast.service aircast-backup.timer
    if /usr/bin/env python3 -c 'import torch' 2>/dev/null; then
        systemctl enable --now aircast-retrain.timer
    else
        echo "Retraining stays off. To turn it on, install aircast's extra 'train' and run this again."
    fi
}

camx() {
    units aircast-camx.service
    systemctl enable --now aircast-camx.service
}

prometheus() {
    link /etc/aircast/prometheus/service.conf /etc/systemd/system/prometheus.service.d/aircast.conf
    systemctl daemon-reload
    systemctl restart prometheus
}

grafana() {
    chown grafana /etc/aircast/grafana/provisioning/alerting/aircast.yml
    for kind in datasources dashboards alerting; do
        link "/etc/aircast/grafana/provisioning/$kind/aircast.yml" "/etc/grafana/provisioning/$kind/aircast.yml"
    done
    systemctl restart grafana-server
}

needs() { id "$1" >/dev/null 2>&1 || { echo "install $1 first, or leave out '$part'" >&2 && exit 1; }; }

for part in "${@:-none}"; do
    case $part in
    service | camx) ;;
    broker) needs mosquitto ;;
    prometheus | grafana) needs "$part" ;;
    *) echo "usage: $0 broker service [camx] [prometheus] [grafana]" >&2 && exit 2 ;;
    esac
done
for part; do "$part"; done
